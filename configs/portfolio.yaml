# The paper's section 6. Try `--set seeds=1` first, and `--data PATH` for real stocks.
data: simulated
layers: [1, 2, 3, 4, 5]
eta: [0, 10]
seeds: 20

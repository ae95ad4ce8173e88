# Merton's jump-diffusion beside Black-Scholes, calibrated and as a SKINN:
#   skinns run --config examples/merton.yaml
data: simulated
knowledge: [merton.py]  # beside this file
models: [BSM, Merton, NN, SKINN+BSM, SKINN+Merton]
windows: 1-16

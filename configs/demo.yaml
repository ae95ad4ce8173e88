# A first look: under two minutes on two cores, and no licence needed.
data: simulated
models: [BSM, ABSM, HSV, NN, NN+Bnd, SKINN+BSM, SKINN+HSV, SKINN+MOPA]
schedule:
  max_windows: 317

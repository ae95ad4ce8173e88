# A first look: about two minutes on two cores, and no licence needed.
data: simulated
models: [BSM, ABSM, NN, NN+Bnd, SKINN+BSM, SKINN+HSV]
schedule:
  max_windows: 317

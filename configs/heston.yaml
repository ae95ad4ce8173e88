# Black-Scholes and Heston, each calibrated and as a SKINN, against the plain network.
data: simulated  # or a folder holding opprcd*, secprd*, zerocd*, idxdvd* and vix*
models: [BSM, HSV, NN, SKINN+BSM, SKINN+HSV]
training:
  recipe: paper  # 500 Adam steps, as published
schedule:
  max_windows: 317

# How far the results depend on choices that the paper leaves open. One setting changes at a time.
data: simulated
models: [BSM, NN, SKINN+BSM, SKINN+HSV]
training:
  recipe: paper  # 500 Adam steps, as published
schedule:
  max_windows: 317
sweep:
  training.scaling: [fixed, window]
  training.rate_weights: [zero, random]
  training: [{scaling: window, rate_weights: random}]  # both at once
  training.target: [C/S, C/K]
  training.lambda: [0.1, 1, 10]
  training.seed: [0, 1, 2, 3, 4]
  training.phi: [learned, calibrated]

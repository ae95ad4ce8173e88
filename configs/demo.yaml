# A first look that needs no licence: three simulated years, under both recipes.
data: simulated
models:
  - BSM
  - HSV
  - NN
  - SKINN+HSV
  - {name: NN (paper), base: NN, training: {recipe: paper}}
  - {name: SKINN+HSV (paper), base: SKINN+HSV, training: {recipe: paper}}
  - SKINN+Path
schedule:
  max_windows: 32

# Models that know the state of the market, with their baselines. See docs/frontier.md.
data: simulated  # or a folder holding opprcd*, secprd*, zerocd*, idxdvd* and vix*
models:
  # The three training months, as in the paper
  - NN
  - HSV-Latest
  - SKINN+Latest
  # Those months, and the index's closes up to today
  - GARCH
  - Path
  - NN+Path
  - SKINN+Path
  # All up to the previous close, and today's spot
  - PriorSurface
  - HSV-Daily
  - NN+Daily
  - SKINN+Daily
  # All that is known when the hedge is placed
  - BS-Implied
  - BS-0.9
  - HullWhite
  - SKINN+Hedge
training:
  recipe: paper  # for NN; NN+Path and SKINN+Path are always solved
schedule:
  max_windows: 317

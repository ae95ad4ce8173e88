# The variations that a referee asks for, one at a time. The report's table `robustness` says
# whether each SKINN's gain over NN survives them. See docs/report.md.
data: simulated  # or a folder holding opprcd*, secprd*, zerocd*, idxdvd* and vix*
models: [NN, SKINN+BSM, SKINN+HSV]
schedule:
  max_windows: 317
evaluation:
  stars: two-sided
sweep:
  schedule.train_months: [1, 6, 12]
  data.side: [put, otm]
  data.forward: [parity]
  data.weekdays: [[Wed]]
  training.loss: [vega]
  training.filters:  # fit on these quotes, and score on all
    - liquid
    - {min_moneyness: 0.95, max_moneyness: 1.05}

# When does theory help a network? Each day is fitted alone, and scored on quotes that were hidden
# from the fit. See docs/daily.md.
data:
  source: simulated  # or a folder holding opprcd*, secprd*, zerocd* and idxdvd*
  side: otm
  forward: parity
models: [BSM, ABSM, HSV, Bates, SSVI, SVI, NN, SKINN+HSV, SKINN+SSVI, Surface, Surface+HSV]
training:
  loss: vega
schedule:
  design: daily
  holdout: strikes
sweep:
  schedule.holdout: [wings, long, short, none]
  schedule:
    - {holdout: few, quotes: 10}
    - {holdout: few, quotes: 20}
    - {holdout: few, quotes: 50}
    - {holdout: few, quotes: 200}

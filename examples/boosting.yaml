# Gradient boosting against Heston, the plain network and the SKINN:
#   pip install scikit-learn
#   skinns run --config examples/boosting.yaml
data: simulated
knowledge: [boosting.py]  # beside this file
models: [HSV, NN, SKINN+HSV, Boosting]
windows: 1-16

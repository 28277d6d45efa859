"""Models with one layer: the threshold unit, the perceptron and logistic regression."""

"""What models with labels share: label sets, hold-outs, calibration and metrics."""

"""The neural n-gram model: its net, presets, training and scoring."""

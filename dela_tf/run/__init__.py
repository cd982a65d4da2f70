"""Everything that was learnt, in memory (`run`) and on disk (`folder`, without TensorFlow)."""

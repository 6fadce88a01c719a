"""From what users have to what a learner takes: scaling, kernels and the encoding of tables."""

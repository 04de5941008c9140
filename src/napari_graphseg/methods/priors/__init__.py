"""Priors for the default method: a label image, probability maps, or Segment Anything.

`pipeline` combines them with the method. `label_matching` and `probabilities` implement
`provider.PriorProvider`. The `sam_*` modules refine the method's own labels.
"""

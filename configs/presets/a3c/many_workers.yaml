# classic, for 64 workers or more: old gradients take shorter steps.
extends: classic
steps: 600k
hogwild:
  half_age: 32

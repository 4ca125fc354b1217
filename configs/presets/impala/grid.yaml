# Any other task with a small grid of cells: minatar, scored by its likeliest actions.
extends: minatar
network:
  torso: auto
eval:
  greedy: true

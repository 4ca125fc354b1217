# Any other task with images: atari, with convolutions that are chosen by their size.
extends: atari
network:
  torso: auto
eval:
  greedy: true

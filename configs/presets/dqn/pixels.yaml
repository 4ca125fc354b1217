# Any other task with images: atari, with convolutions that are chosen by their size.
extends: atari
agent:
  replay_size: 100k  # A frame may be far larger than one of Atari.
network:
  torso: auto
eval:
  greedy: true

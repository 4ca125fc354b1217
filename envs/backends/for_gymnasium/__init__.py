"""The parts of the Gymnasium adapter."""

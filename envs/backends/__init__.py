"""The adapters that put gymnax, envpool and Gymnasium behind Shoal's interface."""

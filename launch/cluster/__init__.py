"""One run in several processes: joining them, watching them, and the engines that start them."""

__all__: list[str] = []

"""The self-contained page. Its charts are drawn by uPlot (MIT), which is included."""

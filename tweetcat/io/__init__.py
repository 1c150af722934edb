"""Input and output: file formats, exporters, feed messages and the language filter."""

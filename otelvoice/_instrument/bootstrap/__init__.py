"""Put on PYTHONPATH, so that Python runs `sitecustomize` in an app and in its children."""

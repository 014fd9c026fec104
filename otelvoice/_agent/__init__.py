"""The reference agent: a bicycle shop's help line. `pipeline.py` is the worked example."""

"""The dashboard on the ClickHouse table that the Collector writes."""

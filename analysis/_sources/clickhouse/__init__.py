"""Spans in the table that the Collector's ClickHouse exporter writes."""

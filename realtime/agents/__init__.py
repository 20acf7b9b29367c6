"""Agents that are written as files: reads them, and opens their tools, knowledge and reports."""

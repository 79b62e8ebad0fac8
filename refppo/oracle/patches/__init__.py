"""Searches small edits of someone's code for one that makes it conform. See docs/oracle-patches.md."""

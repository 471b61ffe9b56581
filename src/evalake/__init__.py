"""Find out whether a change to an LLM product broke anything, which cases, and why."""

def reply(message: str, system_prompt: str = "") -> str:
    """Call your product here. For now, this repeats the message."""
    return f"You said: {message}"

"""The MCP server, through which a coding agent tests its changes."""

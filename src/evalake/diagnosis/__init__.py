"""Why a case failed, and a fix."""

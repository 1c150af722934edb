"""An LLM as teacher: it expands the definitions, and labels the posts from which the student can learn most."""

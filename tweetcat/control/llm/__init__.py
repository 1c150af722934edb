"""What an LLM teacher has answered and cost. `tweetcat.training.llm` sends the requests."""

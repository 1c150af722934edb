"""The tools that tweetcat is compared with. Nothing here imports tweetcat, so no peer pays for its start-up."""

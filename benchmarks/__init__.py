"""What agentstream costs, beside bare loops and other adapters. See docs/performance.md."""

"""What agentstream costs, beside bare loops and other adapters. See README.md here."""

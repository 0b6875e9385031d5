"""Ecological statistics: independent events, effort, rates, activity and accumulation."""

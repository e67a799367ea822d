"""Parses checks, defines their metrics and evaluates them. Nothing here touches a database."""

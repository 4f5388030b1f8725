"""Carries an agent's HTTP requests to the real services, and their replies back.

    agent -> downstream.Client -> HttpChannel -> upstream.ProxiedRequest -> service

With no fault, a body passes byte for byte. A protocol on top of HTTP extends `HttpChannel`.
"""

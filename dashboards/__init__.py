"""Streamlit pages and Altair charts."""

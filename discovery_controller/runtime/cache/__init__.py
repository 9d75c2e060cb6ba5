"""Local copies of watched objects, kept current by list and watch."""

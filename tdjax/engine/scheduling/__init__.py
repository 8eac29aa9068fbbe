"""How `dispatch` cuts work into device calls, and shares them among threads and devices."""

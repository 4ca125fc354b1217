"""The torsos, heads and recurrent layers of policies and critics."""

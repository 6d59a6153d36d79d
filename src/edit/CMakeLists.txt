planish_layer(edit planish_vision)

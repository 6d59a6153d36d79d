planish_layer(flags planish_vision)

planish_layer(flags planish_edit)

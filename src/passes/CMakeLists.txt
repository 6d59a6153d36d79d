planish_layer(passes planish_ir)

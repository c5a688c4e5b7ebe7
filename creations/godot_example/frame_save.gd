# FrameSave is the only code that writes a frame. A viewport that is read before its first draw,
# or directly after a resize, gives a blank image of the right size, which FrameSave refuses.
extends RefCounted

const BYTES_PER_PIXEL = 3


# Save the image of `viewport` to `path`. On failure, print the reason and return false.
static func save_frame(viewport: Viewport, path: String, expected_size: Vector2i) -> bool:
	var image = read_image(viewport)
	if image == null:
		return _refuse_frame(path, "the viewport returned no image")
	if image.get_size() != expected_size:
		return _refuse_frame(path, "the frame is %s, not %s" % [image.get_size(), expected_size])
	if is_flat(image):
		return _refuse_frame(path, "the frame is flat, so nothing was drawn")
	var error = image.save_png(path)
	if error != OK:
		return _refuse_frame(path, "cannot write the file: %s" % error_string(error))
	print("FRAME_SAVED %s sha256=%s" % [path, FileAccess.get_sha256(path)])
	return true


# Return the pixels of `viewport` as 8-bit RGB, or null.
static func read_image(viewport: Viewport) -> Image:
	var image = viewport.get_texture().get_image()
	if image == null or image.is_empty():
		return null
	image.convert(Image.FORMAT_RGB8)
	return image


# `image` must be 8-bit RGB. Every pixel equals the first exactly when the bytes equal themselves
# shifted by one pixel, and the engine compares arrays much faster than a script loop.
static func is_flat(image: Image) -> bool:
	var bytes = image.get_data()
	return bytes.slice(BYTES_PER_PIXEL) == bytes.slice(0, -BYTES_PER_PIXEL)


static func _refuse_frame(path: String, reason: String) -> bool:
	printerr("FRAME_REFUSED %s: %s" % [path, reason])
	return false

# The drawing that all scenes share. It uses only rectangles on whole pixels, with no font,
# texture or antialiasing, so that every graphics driver produces the same pixels.
extends Node2D

const CELL = 20
const COLUMNS = 32
const ROWS = 18
const SKY_BAND_ROWS = 3
const HILL_HEIGHTS = [6, 7, 8, 9, 9, 8, 7, 6, 5, 5, 6, 7, 8, 7, 6, 5]

@export var is_night = false


func _draw():
	_draw_sky()
	_draw_hills()
	_draw_house()


func _draw_sky():
	for band in ROWS / SKY_BAND_ROWS:
		var day = Color8(84 + 20 * band, 160 + 12 * band, 240)
		var night = Color8(12 + 8 * band, 16 + 6 * band, 48 + 12 * band)
		_fill_cells(0, band * SKY_BAND_ROWS, COLUMNS, SKY_BAND_ROWS, day, night)
	_fill_cells(24, 2, 3, 3, Color8(255, 220, 96), Color8(228, 232, 244))


func _draw_hills():
	for index in HILL_HEIGHTS.size():
		var height = HILL_HEIGHTS[index]
		_fill_cells(2 * index, ROWS - height, 2, height, Color8(72, 148, 112), Color8(20, 48, 60))
	_fill_cells(0, ROWS - 3, COLUMNS, 3, Color8(120, 196, 96), Color8(28, 68, 56))


func _draw_house():
	_fill_cells(13, 11, 7, 4, Color8(248, 232, 200), Color8(92, 88, 112))
	for step in 3:
		_fill_cells(12 + step, 10 - step, 9 - 2 * step, 1, Color8(212, 84, 68), Color8(88, 40, 60))
	_fill_cells(14, 12, 2, 3, Color8(124, 80, 56), Color8(44, 32, 44))
	_fill_cells(17, 12, 2, 2, Color8(96, 148, 200), Color8(255, 212, 100))


func _fill_cells(column, row, column_count, row_count, day_color, night_color):
	var area = Rect2(column * CELL, row * CELL, column_count * CELL, row_count * CELL)
	draw_rect(area, night_color if is_night else day_color)

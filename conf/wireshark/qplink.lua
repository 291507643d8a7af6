-- SPDX-License-Identifier: BSD-2-Clause
-- A Wireshark dissector for qplink's native protocol, on TCP and in UD datagrams.
-- doc/wire-format.md describes the bytes, and test/unit/test_dissector.py holds the tables of names
-- below to the codec's.

local qplink = Proto("qplink", "qplink RDMA connection manager")

local DEFAULT_PORT = 7620
local MAGIC = 0x51504c4b -- This is the service QPs' Q_Key too.
local VERSION = 1
local FRAME_HEADER_SIZE, FRAME_MAX = 3, 8192
local DATAGRAM_HEADER_SIZE, DATAGRAM_MAX, TAG_SIZE = 32, 1024, 16
local EXTENSION_HEADER_SIZE = 4
local TLS_HEADER_SIZE, TLS_HANDSHAKE = 5, 22
local KEY_OFFER_MARK = "qplink-key-1"
local DATA_MAX, DATA_MAX_UD, QPN_MAX = 4096, 512, 0xffffff

local REASONS = {
	[0] = "none",
	[1] = "closed",
	[2] = "peer_closed",
	[3] = "peer_died",
	[4] = "host_lost",
	[5] = "host_rebooted",
	[6] = "device_removed",
	[7] = "peer_device_removed",
	[8] = "no_daemon",
	[9] = "no_device",
	[10] = "unknown_host",
	[11] = "unreachable",
	[12] = "no_peer_daemon",
	[13] = "no_service",
	[14] = "service_taken",
	[15] = "rejected",
	[16] = "timed_out",
	[17] = "cancelled",
	[18] = "version_mismatch",
	[19] = "qp_failed",
	[20] = "peer_qp_failed",
	[21] = "depth_too_low",
	[22] = "no_path",
	[23] = "busy",
	[24] = "daemon_restarted",
	[25] = "denied",
	[26] = "quota",
	[27] = "auth_failed",
	[28] = "invalid",
	[29] = "no_resources",
	[30] = "protocol_error",
	[31] = "crossed",
	[32] = "draining",
	[33] = "admin_closed",
}

local REFUSALS = {
	[1] = "key_needed",
	[2] = "no_key",
	[3] = "wrong_key",
	[4] = "address",
	[5] = "fabric",
	[6] = "known_by_ip",
	[7] = "not_now",
}

-- The keys of these two are the numbers of bits.
local FEATURES = {
	[0] = "rejects_qp_types",
	[1] = "grh",
	[2] = "verifies_addresses",
	[3] = "checks_paths",
	[4] = "offer",
	[5] = "waits",
	[6] = "labels",
	[7] = "control",
}

local PORT_FLAGS = {
	[0] = "needs_grh",
	[1] = "fixed_mtu",
	[2] = "lacks_ud",
}

local QP_TYPES = {
	[2] = "RC",
	[3] = "UC",
	[4] = "UD",
	[9] = "XRC_SEND",
	[10] = "XRC_RECV",
}

local FABRICS = {
	[0] = "unstated",
	[1] = "InfiniBand",
	[2] = "RoCE_v1",
	[3] = "RoCE_v2",
}

local MTUS = { [0] = "unstated", "256", "512", "1024", "2048", "4096" }
local ADDRESS_KINDS = { [0] = "none", "IP", "GID", "LID" }
local CONTROL_KINDS = { [0] = "receipt", "request for a receipt", "message", "last message" }
local TLS_RECORDS = { [20] = "change cipher spec", [21] = "alert", [22] = "handshake", [23] = "encrypted data" }

local function expert_info(name, words, kind, severity)
	return ProtoExpert.new("qplink." .. name, words, expert.group[kind], expert.severity[severity])
end

local experts = {
	malformed = expert_info("malformed", "Malformed", "MALFORMED", "ERROR"),
	truncated = expert_info("truncated", "The capture lacks the rest", "UNDECODED", "WARN"),
	unknown = expert_info("unknown", "Unknown to this dissector", "UNDECODED", "NOTE"),
}
qplink.experts = { experts.malformed, experts.truncated, experts.unknown }

-- Each name is registered once, however many layouts have it.
local fields, field_list = {}, {}

local function field(kind, name, label, ...)
	if not fields[name] then
		fields[name] = ProtoField[kind]("qplink." .. name, label, ...)
		field_list[#field_list + 1] = fields[name]
	end
	return fields[name]
end

-- A cursor reads from `at` up to `stop`, where the sender says that the bytes end. The capture may end
-- sooner. `seen` has the numbers and texts that have been read, by the names of their fields.
local function cursor_on(tvb, at, stop, seen)
	return { tvb = tvb, at = at, stop = stop, seen = seen or {} }
end

local function left(cursor)
	return cursor.stop - cursor.at
end

-- Gives as much of these bytes as the capture has.
local function captured(tvb, at, size)
	at = math.min(at, tvb:len())
	size = math.min(size, tvb:len() - at)
	return size > 0 and tvb(at, size) or tvb(0, 0)
end

-- Ends the reading of a frame or datagram; see `guarded`.
local function give_up(kind, words)
	error({ kind = kind, words = words })
end

-- Moves past some bytes, and gives a cursor on them alone.
local function part(cursor, size)
	if size > left(cursor) then
		give_up("malformed", "It ends inside a field")
	end
	cursor.at = cursor.at + size
	return cursor_on(cursor.tvb, cursor.at - size, cursor.at, cursor.seen)
end

local function take(cursor, size)
	local at = part(cursor, size).at

	if at + size > cursor.tvb:len() then
		give_up("truncated", "The capture lacks the rest")
	end
	return captured(cursor.tvb, at, size)
end

local function peek(cursor, offset, size)
	return take(cursor_on(cursor.tvb, cursor.at + offset, cursor.stop), size):uint()
end

-- Runs a layout, and gives the kind of fault that ended it, if any. A bug here is still a Lua error.
local function guarded(layout, cursor, tree)
	local good, fault = pcall(layout, cursor, tree)

	if good then
		return nil
	elseif type(fault) ~= "table" then
		error(fault, 0)
	end
	tree:add_proto_expert_info(experts[fault.kind], fault.words)
	return fault.kind
end

local function demand(condition, item, words)
	if not condition then
		item:add_proto_expert_info(experts.malformed, words)
	end
end

-- What follows makes layouts. A layout is a function of a cursor and a tree, which moves the one past
-- some fields and adds them to the other.

local function sequence(...)
	local layouts = { ... }

	return function(cursor, tree)
		for _, layout in ipairs(layouts) do
			layout(cursor, tree)
		end
	end
end

local function subtree(cursor, tree, label)
	return tree:add(captured(cursor.tvb, cursor.at, left(cursor)), label)
end

local function group(label, ...)
	local layout = sequence(...)

	return function(cursor, tree)
		local start, item = cursor.at, subtree(cursor, tree, label)

		layout(cursor, item)
		item:set_len(cursor.at - start)
	end
end

-- The options are `hex`, `names` for the values, and the `min` and `max` that a daemon accepts.
local function number(name, label, size, options)
	options = options or {}
	local shown = field("uint" .. 8 * size, name, label, options.hex and base.HEX or base.DEC, options.names)

	return function(cursor, tree)
		local range = take(cursor, size)
		local item = tree:add(shown, range)
		local value = size == 8 and range:uint64():tonumber() or range:uint()

		cursor.seen[name] = value
		demand(value >= (options.min or 0) and value <= (options.max or math.huge), item,
			label .. " is out of range")
		return item, range
	end
end

local function hex(name, label, size)
	return number(name, label, size, { hex = true })
end

local function plain(kind, name, label, size)
	local shown = field(kind, name, label)

	return function(cursor, tree)
		tree:add(shown, take(cursor, size))
	end
end

local function flag(name, label)
	return plain("bool", name, label, 1)
end

local function bits(name, label, names)
	local whole, each = hex(name, label, 4), {}

	for bit = 0, #names do
		each[bit] = field("bool", name .. "." .. names[bit], names[bit], 32, nil, math.floor(2 ^ bit))
	end
	return function(cursor, tree)
		local item, range = whole(cursor, tree)

		for bit = 0, #each do
			item:add(each[bit], range)
		end
	end
end

-- Two bytes of length, then that many bytes of `layout`.
local function counted(name, label, limit, layout)
	local length = number(name .. ".length", label .. " length", 2, { max = limit })

	return function(cursor, tree)
		length(cursor, tree)
		layout(part(cursor, cursor.seen[name .. ".length"]), tree)
	end
end

-- All that is left, if anything is.
local function rest(name, label)
	local shown = field("bytes", name, label)

	return function(cursor, tree)
		if left(cursor) > 0 then
			tree:add(shown, take(cursor, left(cursor)))
		end
	end
end

local function bytes(name, label, limit)
	return counted(name, label, limit, rest(name, label))
end

local function text(name, label, limit)
	local shown = field("string", name, label)

	return counted(name, label, limit, function(cursor, tree)
		if left(cursor) > 0 then
			local range = take(cursor, left(cursor))

			cursor.seen[name] = range:string(ENC_UTF_8)
			tree:add(shown, range, cursor.seen[name])
		end
	end)
end

local function id(name, label, min)
	return group(label, number(name .. ".serial", "Serial", 8, { hex = true, min = min }),
		number(name .. ".uid", "User", 4))
end

local function owner(name, label)
	return group(label, hex(name .. ".context", "Context", 8), number(name .. ".pid", "Process", 4),
		number(name .. ".birth", "Birth", 4))
end

local function mtu(name, min)
	return number(name, "MTU", 1, { names = MTUS, min = min, max = #MTUS })
end

local function port(name, min_mtu)
	return sequence(plain("ipv6", name .. ".gid", "GID", 16), number(name .. ".lid", "LID", 2),
		number(name .. ".fabric", "Fabric", 1, { names = FABRICS }), mtu(name .. ".mtu", min_mtu))
end

local function service_qpn(name)
	return number(name .. ".service_qpn", "Service QP", 4, { max = QPN_MAX })
end

local magic = number("magic", "Magic", 4, { hex = true, min = MAGIC, max = MAGIC })
local generation = number("generation", "Generation", 4)
local service = text("service", "Service", 63)
local private_data = bytes("data", "Private data", DATA_MAX)
local source, destination = id("src", "Source"), id("dst", "Destination")
local known_source = id("src", "Source", 1)
local called_ip = plain("ipv6", "called.address", "Called address", 16)
local called_kind = number("called.kind", "Kind", 1, { names = ADDRESS_KINDS, max = #ADDRESS_KINDS })
local called_rest = sequence(called_ip, number("called.port", "Port or LID", 2),
	number("called.scope", "Scope or QP", 4))

local called = group("Called", called_kind, function(cursor, tree)
	if cursor.seen["called.kind"] ~= 0 then
		called_rest(cursor, tree)
	end
end)

local EXTENSIONS = {
	[1] = { "features", bits("features", "Features", FEATURES) },
	[2] = { "offer_details", sequence(
		bits("port_flags", "Port flags", PORT_FLAGS),
		hex("details.chosen_pkey", "Chosen P_Key", 2),
		hex("details.first_pkey", "First P_Key", 2),
		group("Path record",
			number("record.dlid", "DLID", 2),
			hex("record.pkey", "P_Key", 2),
			number("record.sl", "SL", 1, { max = 15 }),
			mtu("record.mtu"),
			number("record.rate", "Rate", 1, { max = 63 }),
			number("record.packet_life", "Packet life", 1),
			number("record.hop_limit", "Hop limit", 1),
			number("record.traffic_class", "Traffic class", 1)),
		hex("ece.vendor_id", "ECE vendor", 4),
		hex("ece.options", "ECE options", 4),
		hex("extras.flow_label", "Flow label", 4),
		hex("extras.qkey", "Q_Key", 4),
		number("extras.srq_num", "SRQ", 4)) },
	[3] = { "port_flags", bits("port_flags", "Port flags", PORT_FLAGS) },
	[4] = { "service_pkey", hex("hello.service_pkey", "Service P_Key", 4) },
	[5] = { "hardware", hex("hello.hardware", "Node GUID", 8) },
	[6] = { "verify_called", number("verify_called", "Verify the called address", 4) },
	[7] = { "label", sequence(
		number("label.key", "Key", 8),
		hex("label.caller", "Caller", 8),
		number("label.rank", "Rank", 4),
		number("label.ranks", "Ranks", 4),
		hex("label.group", "Group", 8),
		number("label.qp_index", "QP index", 4),
		number("label.qps", "QPs", 4)) },
}

local function names_of(entries)
	local names = {}

	for value, entry in pairs(entries) do
		names[value] = entry[1]
	end
	return names
end

local undecoded = rest("undecoded", "Undecoded")
local extension_header = sequence(number("extension", "Type", 2, { names = names_of(EXTENSIONS) }),
	number("extension.length", "Length", 2))

-- As for a daemon, a value may be longer than its known fields, and a part of an extension is no fault.
local function tail(cursor, tree)
	while left(cursor) >= EXTENSION_HEADER_SIZE do
		local kind, size = peek(cursor, 0, 2), EXTENSION_HEADER_SIZE + peek(cursor, 2, 2)

		if size > left(cursor) then
			break
		end
		local known, value = EXTENSIONS[kind], part(cursor, size)
		local item = subtree(value, tree, "Extension: " .. (known and known[1] or kind))

		extension_header(value, item)
		if known then
			known[2](value, item)
		else
			item:add_proto_expert_info(experts.unknown, "Unknown extension")
		end
		undecoded(value, item)
	end
	undecoded(cursor, tree)
end

local hello_versions = sequence(magic, number("hello.version_min", "Lowest version", 1),
	number("hello.version_max", "Highest version", 1))
local hello_rest = sequence(
	plain("bytes", "hello.boot", "Boot id", 16),
	number("hello.port", "TCP port", 2),
	number("hello.epoch", "Epoch", 8, { hex = true, min = 1 }),
	number("hello.started", "Started, in microseconds from boot", 8),
	generation,
	flag("hello.is_answer", "Is an answer"),
	group("Service QP", port("hello"), service_qpn("hello")),
	called,
	text("hello.name", "Host name", 64))

local function hello(cursor, tree)
	hello_versions(cursor, tree)
	if cursor.seen["hello.version_min"] > VERSION or cursor.seen["hello.version_max"] < VERSION then
		undecoded(cursor, tree)
		give_up("unknown", "Unknown version")
	end
	hello_rest(cursor, tree)
end

local probe = sequence(hex("probe.token", "Token", 8), number("probe.size", "Size", 2, { min = 128, max = 4096 }),
	mtu("probe.mtu", 1), flag("probe.wants_echo", "Wants an echo"))

local announced_port = group("Port", port("ports"), bits("port_flags", "Port flags", PORT_FLAGS),
	service_qpn("ports"), hex("ports.service_pkey", "Service P_Key", 2), flag("ports.preferred", "Preferred"))

local ports = counted("ports", "List", DATA_MAX, function(cursor, tree)
	while left(cursor) > 0 do
		announced_port(cursor, tree)
	end
end)

local proposal = sequence(
	generation,
	group("Offer",
		port("offer", 1),
		number("offer.qpn", "QP", 4, { max = QPN_MAX }),
		number("offer.psn", "PSN", 4, { max = QPN_MAX }),
		hex("offer.pkey", "P_Key", 2),
		number("offer.qp_type", "QP type", 1, { names = QP_TYPES }),
		number("offer.rd_in", "READs that it serves", 1),
		number("offer.rd_out", "READs that it issues", 1),
		number("offer.min_rd_out", "Fewest READs that it must issue", 1),
		number("offer.traffic_class", "Traffic class", 1),
		number("offer.sl", "SL", 1, { max = 15 })),
	owner("owner", "Owner"),
	private_data)

local ids = sequence(source, destination)
local acceptance = sequence(known_source, destination, proposal)
local ending = sequence(ids, number("reason", "Reason", 1, { names = REASONS, min = 1 }),
	text("cause", "Cause", 320), private_data)

local control = counted("control", "Control frame", DATA_MAX_UD, sequence(
	number("control.received", "Received", 4),
	number("control.taken", "Taken", 4),
	number("control.kind", "Kind", 1, { names = CONTROL_KINDS }),
	number("control.number", "Number", 4),
	bytes("control.data", "Message", 256),
	undecoded))

local key_ids = sequence(hex("key_id", "Key", 4), hex("other_key_id", "Other key", 4))

local OPERATIONS = {
	[1] = { "HELLO", hello },
	[2] = { "PING", generation },
	[3] = { "PONG", generation },
	[4] = { "GOODBYE", sequence() },
	[5] = { "PROBE", probe },
	[6] = { "ECHO", probe },
	[7] = { "RECEIPT", probe },
	[8] = { "PORTS", ports },
	[9] = { "CHECK", sequence(generation, group("From", port("check.from")), group("To", port("check.to")),
		flag("check.asks", "Asks"), flag("check.answers", "Answers")) },
	[10] = { "LISTENING", service },
	[15] = { "REFUSAL", sequence(magic, number("refusal", "Kind", 1, { names = REFUSALS }), key_ids,
		hex("refusal.epoch", "Caller's epoch", 8), called) },
	[16] = { "REQ", sequence(known_source, proposal, number("timeout_ms", "Time left, in ms", 4), called_ip,
		service) },
	[17] = { "REP", acceptance },
	[18] = { "RTU", ids },
	[19] = { "REJ", ending },
	[20] = { "DREQ", ending },
	[21] = { "DREP", ids },
	[22] = { "WAIT", ids },
	[23] = { "SYNC", sequence(known_source, id("dst", "Destination", 1), owner("owner", "Owner"),
		owner("your_owner", "Receiver's owner")) },
	[24] = { "SYNCED", ids },
	[25] = { "NOT_HERE", ids },
	[26] = { "OFFER", acceptance },
	[27] = { "CONTROL", sequence(ids, control) },
}

local frame_header = sequence(number("length", "Length", 2),
	number("op", "Operation", 1, { names = names_of(OPERATIONS) }))

local function frame(cursor, tree)
	frame_header(cursor, tree)
	local known = OPERATIONS[cursor.seen.op]

	if not known then
		undecoded(cursor, tree)
		give_up("unknown", "Unknown operation")
	end
	known[2](cursor, tree)
	tail(cursor, tree)
end

local tls_header = sequence(number("tls.type", "Record type", 1, { names = TLS_RECORDS }),
	hex("tls.version", "Record version", 2), number("tls.length", "Length", 2))
local tls_body = rest("tls.body", "Body")

-- The keys are ephemeral, so all that can be read is which cluster keys the dialler offers.
local function tls_record(cursor, tree)
	tls_header(cursor, tree)
	local start = cursor.at

	tls_body(cursor, tree)
	if cursor.seen["tls.type"] == TLS_HANDSHAKE and cursor.stop > start then
		local _, mark_end = cursor.tvb:raw(start, cursor.stop - start):find(KEY_OFFER_MARK, 1, true)

		if mark_end then
			key_ids(cursor_on(cursor.tvb, start + mark_end, cursor.stop, cursor.seen), tree)
		end
	end
end

local function describe(seen, fault)
	local words = {}

	local function say(format, value)
		words[#words + 1] = value and format:format(value) or nil
	end

	if seen["tls.type"] then
		say("TLS %s", TLS_RECORDS[seen["tls.type"]])
	elseif seen.op then
		say("%s", OPERATIONS[seen.op] and OPERATIONS[seen.op][1] or "Operation " .. seen.op)
	end
	say("%s", seen["hello.name"] or seen.service)
	say("%s", REASONS[seen.reason] or REFUSALS[seen.refusal] or CONTROL_KINDS[seen["control.kind"]])
	say("qpn=%d", seen["offer.qpn"])
	say("size=%d", seen["probe.size"])
	say("key=%08x", seen.key_id ~= 0 and seen.key_id)
	say("[%s]", fault)
	return table.concat(words, " ")
end

-- Adds a frame or record under an item of its own, and its description to `summary`.
local function show(layout, cursor, item, summary)
	local description = describe(cursor.seen, guarded(layout, cursor, item))

	item:append_text(": " .. description)
	summary[#summary + 1] = description
end

-- The fence keeps the text when one packet both ends a reassembled frame and holds further ones.
local function set_columns(pinfo, summary)
	pinfo.cols.protocol = "qplink"
	if #summary > 0 then
		pinfo.cols.info:set(table.concat(summary, ", ") .. " ")
		pinfo.cols.info:fence()
	end
end

local function bad_length(cursor, tree)
	undecoded(cursor, tree)
	give_up("malformed", "No frame has this length; the capture may have missed the start of one")
end

-- Gives the layout and size of what begins at `at`, or nothing if more bytes must tell. Read as a frame,
-- a TLS header would be a HELLO, PING or PONG of over 5,000 bytes, so no state is needed to tell them apart.
local function next_in_stream(tvb, at)
	local have = tvb:len() - at

	if have < FRAME_HEADER_SIZE then
		return nil
	end
	if TLS_RECORDS[tvb(at, 1):uint()] and tvb(at + 1, 1):uint() == 3 and tvb(at + 2, 1):uint() <= 3 then
		if have < TLS_HEADER_SIZE then
			return nil
		end
		return tls_record, TLS_HEADER_SIZE + tvb(at + 3, 2):uint()
	end
	local size = tvb(at, 2):uint()

	if size < FRAME_HEADER_SIZE or size > FRAME_MAX then
		return bad_length, have
	end
	return frame, size
end

function qplink.dissector(tvb, pinfo, tree)
	local can_wait = pinfo.can_desegment > 0 and tvb:len() == tvb:reported_len()
	local at, summary = 0, {}

	while at < tvb:reported_len() do
		local layout, size = next_in_stream(tvb, at)

		if can_wait and (not size or at + size > tvb:len()) then
			pinfo.desegment_offset = at
			pinfo.desegment_len = size and at + size - tvb:len() or DESEGMENT_ONE_MORE_SEGMENT
			break
		end
		local item = tree:add(qplink, captured(tvb, at, size or tvb:len()))

		if not size then
			show(function() give_up("truncated", "The capture lacks the rest") end, cursor_on(tvb, at, at),
				item, summary)
			break
		end
		show(layout, cursor_on(tvb, at, at + size), item, summary)
		at = at + size
		if at > tvb:len() then
			break
		end
	end
	set_columns(pinfo, summary)
	return tvb:len()
end

local datagram_header = sequence(
	number("datagram.version", "Version", 1),
	number("datagram.tagged", "Tagged", 1),
	number("datagram.length", "Length", 2, { max = DATAGRAM_MAX }),
	hex("datagram.src_epoch", "Sender's epoch", 8),
	hex("datagram.dst_epoch", "Receiver's epoch", 8),
	number("datagram.sequence", "Sequence number", 8))
local datagram_tag = group("Authentication tag", hex("tag.session", "Session", 4),
	plain("bytes", "tag.mac", "SipHash, not verified", 12))
local padding = rest("padding", "Padding")

local function show_frames(cursor, tree, summary)
	while left(cursor) > 0 do
		local size = peek(cursor, 0, 2)

		if size < FRAME_HEADER_SIZE then
			give_up("malformed", "A frame is shorter than its header")
		end
		local body = part(cursor, size)

		body.seen = {}
		show(frame, body, subtree(body, tree, "Frame"), summary)
	end
end

local function datagram(cursor, tree, summary)
	-- A refusal has no header, and so has its magic where a frame's body begins.
	if peek(cursor, 0, 4) ~= MAGIC then
		if peek(cursor, FRAME_HEADER_SIZE, 4) ~= MAGIC then
			give_up("malformed", "The magic is foreign")
		end
		return show_frames(part(cursor, peek(cursor, 0, 2)), tree, summary)
	end
	magic(cursor, tree)
	datagram_header(cursor, tree)
	local tagged = cursor.seen["datagram.tagged"] ~= 0
	local size = cursor.seen["datagram.length"] - DATAGRAM_HEADER_SIZE - (tagged and TAG_SIZE or 0)

	if size <= 0 then
		give_up("malformed", "The length leaves no room for a frame")
	end
	show_frames(part(cursor, size), tree, summary)
	if tagged then
		datagram_tag(cursor, tree)
	end
	padding(cursor, tree)
end

local q_key = Field.new("infiniband.deth.q_key")

-- Service QPs have no fixed number, but their Q_Key tells their datagrams from applications' data.
qplink:register_heuristic("infiniband.payload", function(tvb, pinfo, tree)
	local key = q_key()

	if not key or key.range:uint() ~= MAGIC then
		return false
	end
	local item, summary = tree:add(qplink, captured(tvb, 0, tvb:len())), {}
	local fault = guarded(function(cursor) datagram(cursor, item, summary) end,
		cursor_on(tvb, 0, tvb:reported_len()), item)

	summary[#summary + 1] = fault and "[" .. fault .. "]" or nil
	set_columns(pinfo, summary)
	return true
end)

qplink.fields = field_list
qplink.prefs.port = Pref.range("TCP ports", tostring(DEFAULT_PORT), "The daemons' network.port", 65535)

local tcp_ports, registered = DissectorTable.get("tcp.port"), tostring(DEFAULT_PORT)

tcp_ports:add(registered, qplink)

function qplink.prefs_changed()
	if registered ~= "" then
		tcp_ports:remove(registered, qplink)
	end
	registered = qplink.prefs.port
	if registered ~= "" then
		tcp_ports:add(registered, qplink)
	end
end

/*
 * balance.c
 *	  Even buckets over servers with the fewest moves.
 *
 * The result depends only on the counts and on where the buckets are, so tables
 * that start alike end alike, and their joins can run on the servers.
 */
#include "postgres.h"

#include "remote/move/balance.h"

/*
 * Returns how many buckets each server is to have. The odd buckets go to servers that have one
 * too many already, as each saves a move.
 */
static int *
find_quotas(const int *places, int buckets, int servers)
{
	int *held = palloc0(servers * sizeof(int));
	int *quotas = palloc(servers * sizeof(int));
	int share = buckets / servers;
	int odd = buckets % servers;

	for (int bucket = 0; bucket < buckets; bucket++)
	{
		if (places[bucket] != NOWHERE)
			held[places[bucket]]++;
	}
	for (int server = 0; server < servers; server++)
	{
		quotas[server] = share + (odd > 0 && held[server] > share);
		odd -= quotas[server] - share;
	}
	for (int server = 0; odd > 0; server++)
	{
		odd -= quotas[server] == share;
		quotas[server] = share + 1;
	}
	return quotas;
}

/*
 * Changes each bucket's place to where it should be. A place is a position in the list of
 * servers, or NOWHERE.
 */
void
balance_buckets(int *places, int buckets, int servers)
{
	int *room = find_quotas(places, buckets, servers);

	for (int bucket = 0; bucket < buckets; bucket++)
	{
		if (places[bucket] != NOWHERE && room[places[bucket]] > 0)
			room[places[bucket]]--;
		else
			places[bucket] = NOWHERE;
	}
	for (int bucket = 0; bucket < buckets; bucket++)
	{
		int server = bucket % servers;

		if (places[bucket] != NOWHERE)
			continue;
		while (room[server] == 0)
			server = (server + 1) % servers;
		room[server]--;
		places[bucket] = server;
	}
}
